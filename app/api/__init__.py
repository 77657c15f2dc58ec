"""What `deixis` itself exports, one module for each verb."""
