"""Ranking methods by what it costs them to reach the right answer."""
