"""What surrounds the attacks: the judge, the schedule and the validity checks."""
