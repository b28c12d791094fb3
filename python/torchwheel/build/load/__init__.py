"""How hard a compile drives the machine: its pace, and what it is seen to take."""
