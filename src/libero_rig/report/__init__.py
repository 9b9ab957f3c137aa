"""From runs and tables of episodes to a terminal summary, JSON, a page, tables and figures."""
