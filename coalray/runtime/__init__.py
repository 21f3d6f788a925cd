"""The Ray cluster that training and serving run on: the user's, or an embedded one."""
