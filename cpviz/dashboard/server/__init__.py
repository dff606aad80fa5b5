"""The server: its jobs, its visitors and what they may reach."""
