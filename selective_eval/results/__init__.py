"""Result types and their saved form."""
