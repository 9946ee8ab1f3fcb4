"""The window's named actions, and the menus, shortcuts and command palette that trigger them."""
