"""Networks that propose boxes for a photo that comes without any."""
