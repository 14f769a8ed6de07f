"""Finds chromosomes whose bands do not run as those of any normal one."""
