"""Making objects without a viewer: from files of prompts, or from the prompts that a project has saved."""
