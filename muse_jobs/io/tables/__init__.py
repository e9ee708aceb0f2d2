"""Reading tables of seekers, ads and interactions from files as people save them."""
