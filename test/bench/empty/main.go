// Empty does nothing: its run time is the least that any Go program takes to start.
package main

func main() {}
