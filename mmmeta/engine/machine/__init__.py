"""What each start chooses for this machine. None of it is saved."""
