"""Sends events to standard output, a webhook and MQTT, and serves Prometheus metrics."""
