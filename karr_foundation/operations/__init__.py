"""What a person or program can ask of the hub. The command line, the web page and the library all call these."""
