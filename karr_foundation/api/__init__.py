"""The classes that `karr_foundation` exports. They take and return plain dicts; typed values stay internal."""
