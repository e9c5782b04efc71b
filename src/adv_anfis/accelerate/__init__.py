"""Fast stand-ins for a model, for attacks to search on. They may be inexact, because they never judge."""
