"""Methods that the papers compare against and no library ships."""
