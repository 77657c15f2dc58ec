"""The folder that `deixis label` writes, whose table people may edit."""
