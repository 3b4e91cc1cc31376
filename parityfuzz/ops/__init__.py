"""What is known of each ATen op and each dtype. Private."""
