"""Says whether someone's wheels or libraries will run on a target."""
