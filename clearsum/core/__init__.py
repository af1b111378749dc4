"""A model's arithmetic and policy: features, tables and centring. No files, and no runtime."""
