"""Deputize: lets agents act for an application's users."""
