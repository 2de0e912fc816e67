"""What each level of a table gives away about a person, measured for the table's report."""
