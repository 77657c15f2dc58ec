"""The methods that caption photos and clips."""
