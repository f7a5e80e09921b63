"""The decision log: column roles, validation and the stored feature encoding."""
