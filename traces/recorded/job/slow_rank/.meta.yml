variant: one slow loader
