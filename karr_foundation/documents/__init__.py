"""Reading, writing and checking YAML and JSON documents."""
