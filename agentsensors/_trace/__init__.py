"""What each test ran: recorded in the user's test process, carried in its log. Standard library only."""
