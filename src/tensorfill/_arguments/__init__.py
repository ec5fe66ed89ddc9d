"""Reading and checking the arguments that the calls share."""
