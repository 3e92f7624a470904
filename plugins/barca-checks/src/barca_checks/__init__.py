"""The @check node kind for Barca."""
