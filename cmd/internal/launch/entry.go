package launch

// EnterCommand takes the path of an Entry, as JSON.
const EnterCommand = "enter"

// EntryFormat changes with the meaning of an Entry. One is stored with the a13n-envd that reads it.
const EntryFormat = 1

// An Entry is what the container driver tells a daemon that it has brought into an image.
type Entry struct {
	Format int
	// Variables are all of the daemon's settings. Those in its environment are the image's, and count for nothing.
	Variables []string
	// IsFresh says that the container starts from the image itself, whose workspace is then given to the account.
	IsFresh bool
}
