def on_time(prediction: float, reference: float, grace: float = 5) -> bool:
    """Whether the delivery came at most `grace` minutes after the promised time."""
    return reference <= prediction + grace
