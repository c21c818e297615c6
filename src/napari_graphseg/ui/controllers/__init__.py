"""What each gesture does, with no window. A controller calls the project's commands, and says what to do next."""
