"""What is wrong or suspect in a data set."""
