package search

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/glob"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/shortage"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/search/match"
	"a13n-sandbox/session/worker/internal/search/walk"
)

// A search is one call of file.search.
type search struct {
	params  *eipv1.FileSearchParams
	query   *match.Query
	include glob.Glob
	large   largeBuffers

	// Only the calling goroutine uses these.
	found   *page[*eipv1.FileSearchMatch]
	omitted uint64
}

// Search answers file.search.
func (s *Service) Search(ctx context.Context, params *eipv1.FileSearchParams) (*eipv1.FileSearchResult, error) {
	query, err := compileQuery(params)
	if err != nil {
		return nil, err
	}
	include, err := parseGlob("include_pattern", params.GetIncludePattern())
	if err != nil {
		return nil, err
	}
	call := &search{
		params: params, query: query, include: include, large: newLargeBuffers(),
		found: newPage[*eipv1.FileSearchMatch](s, params.GetOffset(), uint64(params.GetMaxResults())),
	}
	defer call.large.close()
	err = call.run(ctx)
	// Matchers give up when ctx ends, so the page may then have holes.
	if err := cmp.Or(ctx.Err(), err, call.found.check("lower max_line_length or context_lines")); err != nil {
		return nil, fsmap.Error("search", params.GetRoot(), err)
	}
	return &eipv1.FileSearchResult{
		Matches: call.found.items, Offset: params.GetOffset(), HasMore: call.found.hasMore, OmittedUnrepresentableEntries: call.omitted,
	}, nil
}

func compileQuery(params *eipv1.FileSearchParams) (*match.Query, error) {
	query, err := match.Compile(params.GetQuery(), match.Options{
		Regex: params.GetMode() == eipv1.SearchMode_REGEX, IgnoreCase: !params.GetCaseSensitive(),
	})
	detail := "invalid_regex"
	switch {
	case err == nil:
		return query, nil
	case errors.Is(err, match.ErrEmpty):
		detail = "empty_pattern"
	case errors.Is(err, match.ErrTooLarge):
		detail = "pattern_too_large"
	}
	return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "query is not valid: %v", err).WithField("query", detail)
}

func (s *search) run(ctx context.Context) error {
	root := s.params.GetRoot()
	var stat unix.Stat_t
	if err := unix.Stat(root, &stat); err != nil {
		return err
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return s.searchTree(ctx)
	case unix.S_IFREG:
		if !s.include.Match(ctx, path.Base(root)) {
			return nil
		}
		if err := s.gather(ctx, s.newScanner(0), root); !errors.Is(err, errIneligible) {
			return err
		}
		return nil
	default:
		return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "cannot search %q: it is neither a directory nor a regular file", root).
			WithField("root", "not_searchable")
	}
}

func (s *search) searchTree(ctx context.Context) error {
	tree := &walk.Walk{
		Root: s.params.GetRoot(), Hidden: s.params.GetIncludeHidden(), GitIgnore: s.params.GetRespectGitIgnore(), Enter: s.include.Reaches,
	}
	files, searched := s.newScanner(unix.O_NOFOLLOW), uint64(0)
	for file := range s.survey(ctx, tree) {
		if shortage.Is(file.err) {
			return file.err
		}
		if file.err != nil {
			continue
		}
		searched++
		if limit := uint64(s.params.GetMaxFiles()); limit > 0 && searched > limit {
			return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED,
				"the search needs more than max_files (%d) files; raise it, or narrow root or include_pattern", limit)
		}
		if file.matches <= s.found.toSkip {
			s.found.toSkip -= file.matches
		} else if err := s.gather(ctx, files, file.path); shortage.Is(err) {
			return err
		}
		if s.found.hasMore {
			s.omitted = file.omitted // not tree.Omitted: the walk has run ahead, by a distance that varies
			return nil
		}
	}
	s.omitted = tree.Omitted
	return tree.Err
}

// gather offers the matches of one file to the page.
func (s *search) gather(ctx context.Context, files *scanner, path string) error {
	number, counted := uint64(1), 0 // the number of the line at offset counted
	return files.scan(ctx, path, func(text []byte, start int) bool {
		if s.found.wants() {
			number, counted = number+uint64(bytes.Count(text[counted:start], []byte{'\n'})), start
			s.found.add(s.excerpt(path, text, start, number))
		}
		return !s.found.hasMore
	})
}

// excerpt quotes the line with this number, which begins at start, and its neighbours.
func (s *search) excerpt(path string, text []byte, start int, number uint64) *eipv1.FileSearchMatch {
	// A match that is longer than the room on the page will be refused anyway, so copy no more than that.
	width := min(s.params.GetMaxLineLength(), s.found.room)
	end := match.LineEnd(text, start)
	preview, truncated := cutLine(text[start:end], width)
	first := number
	for range s.params.GetContextLines() {
		if end = match.LineEnd(text, end); start > 0 {
			start, first = bytes.LastIndexByte(text[:start-1], '\n')+1, first-1
		}
	}
	var around []byte
	for line := range bytes.Lines(text[start:end]) {
		kept, _ := cutLine(line, width)
		if around = append(around, kept...); line[len(line)-1] == '\n' {
			around = append(around, '\n')
		}
		if uint64(len(around)) > s.found.room {
			break
		}
	}
	return &eipv1.FileSearchMatch{
		Path: path, LineNumber: number, Preview: string(preview), PreviewTruncated: truncated,
		Context: string(around), ContextStartLine: &first,
	}
}

// cutLine returns at most width code points of line, without its LF.
func cutLine(line []byte, width uint64) (kept []byte, truncated bool) {
	line = bytes.TrimSuffix(line, []byte{'\n'})
	if uint64(len(line)) <= width {
		return line, false
	}
	end := 0
	for ; width > 0 && end < len(line); width-- {
		_, size := utf8.DecodeRune(line[end:])
		end += size
	}
	return line[:end], end < len(line)
}

// A scanner finds the matching lines of files, for one goroutine.
type scanner struct {
	reader  reader
	matcher *match.Matcher
	// perFile is the most matches to take from a file, or 0 for all.
	perFile uint32
}

func (s *search) newScanner(openFlags int) *scanner {
	return &scanner{
		reader:  reader{limit: int(min(s.params.GetMaxFileBytes(), maxFileBytes)), flags: openFlags, large: s.large},
		matcher: s.query.NewMatcher(),
		perFile: s.params.GetMaxMatchesPerFile(),
	}
}

// scan calls visit with a file's text and the start of each matching line,
// until it returns false. A file that is not text has no matches.
func (s *scanner) scan(ctx context.Context, path string, visit func(text []byte, start int) bool) error {
	return s.reader.read(ctx, path, func(content []byte) {
		var matches uint32
		for start := range s.matcher.Lines(ctx, content) {
			// Most files have no match, and are spared this pass.
			if matches == 0 && (bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content)) {
				return
			}
			if matches++; !visit(content, start) || matches == s.perFile {
				return
			}
		}
	})
}
