"""`python -m agentsensors`."""

from agentsensors._cli import main

raise SystemExit(main())
