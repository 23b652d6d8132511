"""Facts from files, recording folders and standard input. Formats are told by content, never by name."""
