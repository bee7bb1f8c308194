"""What is known of the GPU packages around Paddle: NVIDIA's libraries, torch and the rest."""
