"""Getting facts into a cluster's log and tables, and looking after both."""
