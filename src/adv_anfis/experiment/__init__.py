"""From a command line to finished cells: compose, plan, launch, reconcile."""
