"""The methods that locate and describe objects."""
