package queue

// SetBacklog stands in for the scheduler. It must come before the first job.
func (q *Queue) SetBacklog(goroutines float64) { q.backlog = func(int) float64 { return goroutines } }
