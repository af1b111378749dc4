"""The pages for people: a desk for one decision. They load nothing from other hosts."""
