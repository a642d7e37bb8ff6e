"""What a back end hands to the runtime, for every device, and its serial form."""
