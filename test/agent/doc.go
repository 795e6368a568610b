// Package agent tests gitdoor init and gitdoor agent as processes, under real bubblewrap, and with the real agents.
package agent
