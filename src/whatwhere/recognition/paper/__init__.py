"""The cortical column networks of Van de Maele and others (2021), as published."""
