"""What both servers share: listening, security, error codes, runtimes and a clean stop."""
