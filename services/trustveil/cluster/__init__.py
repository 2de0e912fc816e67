"""Making, running, backing up and deploying a folder of services."""
