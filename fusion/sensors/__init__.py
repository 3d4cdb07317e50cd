"""Format inference and normalization of sensor data."""
