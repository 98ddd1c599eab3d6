"""Stores what each model request carried. `runs/model_requests.py` shows it."""
