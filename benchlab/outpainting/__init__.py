"""Repainting the background of synthetic eyes, and measuring what that does to the domain gap."""
