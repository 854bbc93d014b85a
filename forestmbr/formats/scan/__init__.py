"""From bytes to lines, fields, numbers and sentences."""
